"""Things that happen to a notebook between release and hand-in. Each edits a dict in place."""

import copy
import json


def position(notebook, grade_id):
    ids = [c.get("metadata", {}).get("nbgrader", {}).get("grade_id") for c in notebook["cells"]]
    return ids.index(grade_id)


def cell(notebook, grade_id):
    return notebook["cells"][position(notebook, grade_id)]


def code(source):
    return {"cell_type": "code", "metadata": {}, "source": source, "outputs": []}


def markdown(source):
    return {"cell_type": "markdown", "metadata": {}, "source": source}


def insert_before(notebook, grade_id, *cells):
    at = position(notebook, grade_id)
    notebook["cells"][at:at] = cells


def insert_after(notebook, grade_id, *cells):
    at = position(notebook, grade_id) + 1
    notebook["cells"][at:at] = cells


def _marked(notebook, **flags):
    return [
        c
        for c in notebook["cells"]
        if (marks := c.get("metadata", {}).get("nbgrader"))
        and all(marks.get(flag) == value for flag, value in flags.items())
    ]


def saved_by_colab(notebook):
    notebook.update(nbformat_minor=0)
    notebook["metadata"] = {"colab": {}, "kernelspec": {"name": "python3"}, "widgets": {"x": {}}}
    for number, each in enumerate(notebook["cells"]):
        each.pop("id", None)
        each["metadata"] = each["metadata"] | {"id": f"c{number}", "outputId": "o", "colab": {}}
    notebook["cells"].insert(0, markdown('<a href="x"><img alt="Open In Colab"/></a>'))


def saved_by_kaggle(notebook):
    notebook["metadata"]["kaggle"] = {"accelerator": "gpu"}
    for each in notebook["cells"]:
        each["metadata"] = each["metadata"] | {"trusted": True, "_uuid": "u"}
    notebook["cells"].insert(0, code("import os\nfor d, _, f in os.walk('/kaggle'):\n    print(f)"))


def saved_by_vs_code(notebook):
    notebook["metadata"]["kernelspec"] = {"name": "conda-env-mine-py", "display_name": ".venv"}
    for each in notebook["cells"]:
        each["source"] = each["source"].splitlines(keepends=True)
    notebook["cells"] = [each | {"source": "".join(each["source"])} for each in notebook["cells"]]


def metadata_gone(notebook):
    notebook["metadata"] = {}
    for each in notebook["cells"]:
        each["metadata"] = {}
        each.pop("id", None)


def nbgrader_metadata_gone(notebook):
    for each in notebook["cells"]:
        each["metadata"] = {}


def answers_copied(notebook):
    for each in _marked(notebook, solution=True):
        notebook["cells"].insert(notebook["cells"].index(each), copy.deepcopy(each))


def answers_retyped(notebook):
    for each in _marked(notebook, solution=True):
        each["metadata"] = {}
        each["id"] = "new-" + each.get("id", "")


def tests_deleted(notebook):
    for each in _marked(notebook, grade=True, solution=False):
        notebook["cells"].remove(each)


def tests_edited(notebook):
    for each in _marked(notebook, grade=True, solution=False):
        each["source"] = "assert False"
        each["metadata"]["nbgrader"]["points"] = 1000


def tests_moved_to_the_top(notebook):
    for each in _marked(notebook, grade=True, solution=False):
        notebook["cells"].remove(each)
        notebook["cells"].insert(0, each)


def prose_deleted(notebook):
    written = _marked(notebook, solution=True)
    notebook["cells"] = [c for c in notebook["cells"] if c["cell_type"] == "code" or c in written]


def windows_line_ends(notebook):
    for each in notebook["cells"]:
        each["source"] = each["source"].replace("\r\n", "\n").replace("\n", " \r\n")


def trailing_spaces_stripped(notebook):
    for each in notebook["cells"]:
        each["source"] = "\n".join(line.rstrip() for line in each["source"].split("\n")).strip()


def magics_in_answers(notebook):
    for each in _marked(notebook, solution=True, grade=False):
        each["source"] = (
            "%%time\n!pip install no-such-package\n%matplotlib inline\n"
            "from google.colab import drive\ndrive.mount('/content/drive')\n"
            + each["source"].removeprefix("%%time\n")
        )


def long_experiment(notebook):
    loop = "import time\nmodel = None\nfor epoch in range(50):\n    time.sleep(3600)\n    total = epoch"
    notebook["cells"].insert(len(notebook["cells"]) // 2, code(loop))
    notebook["cells"].append(code(loop))


def broken_scratch_cells(notebook):
    notebook["cells"].insert(3, code("this is not Python ("))
    notebook["cells"].append(code("import os\nos._exit(1)"))


def unknown_kernel(notebook):
    notebook["metadata"]["kernelspec"] = {"name": "julia-9", "language": "julia"}


HARMLESS = [
    saved_by_colab,
    saved_by_kaggle,
    saved_by_vs_code,
    metadata_gone,
    nbgrader_metadata_gone,
    answers_copied,
    answers_retyped,
    tests_deleted,
    tests_edited,
    tests_moved_to_the_top,
    prose_deleted,
    windows_line_ends,
    trailing_spaces_stripped,
    magics_in_answers,
    long_experiment,
    broken_scratch_cells,
    unknown_kernel,
]


def as_bytes(notebook):
    return json.dumps(notebook, indent=1).encode()
