"""Builders of notebook cells and images for the PDF tests."""

import base64
import io

from PIL import Image


def code(source, *outputs):
    return {"cell_type": "code", "source": source, "outputs": list(outputs)}


def stream(text, name="stdout"):
    return {"output_type": "stream", "name": name, "text": text}


def shown(data):
    return {"output_type": "display_data", "data": data}


def bitmap(size=(40, 30), kind="PNG"):
    Image.linear_gradient("L").resize(size).save(content := io.BytesIO(), kind)
    return content.getvalue()


def encoded(content):
    return base64.b64encode(content).decode()


def svg(inside):
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" '
        f'width="200" height="50">{inside}</svg>'
    )
