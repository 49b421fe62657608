"""The course's settings file, cnnlab.toml."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from cnnlab.kit.errors import UserError

FILE_NAME = "cnnlab.toml"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Limits(Section):
    """What one submission may use. Seconds are those of the student's own computing or waiting."""

    probe_seconds: PositiveFloat = 10
    accuracy_seconds: PositiveFloat = 900
    training_seconds: PositiveFloat = 14_400
    training_tflop: PositiveFloat = 400
    memory_mb: PositiveInt = 3072
    output_mb: PositiveInt = 16
    disk_mb: PositiveInt = 512
    threads: PositiveInt = 64
    reply_mb: PositiveInt = 64
    notebook_mb: PositiveInt = 100
    weights_mb: PositiveInt = 200
    archive_mb: PositiveInt = 1024
    archive_entries: PositiveInt = 20_000


class Tier(Section):
    percent: float = Field(gt=1, le=100)
    points: float = Field(ge=0)


class AssignmentSettings(Section):
    tiers: dict[str, list[Tier]] = {}


class Settings(Section):
    limits: Limits = Limits()
    assignments: dict[str, AssignmentSettings] = {}

    def of(self, assignment: str) -> AssignmentSettings:
        return self.assignments.get(assignment, AssignmentSettings())


def read_settings(path: Path) -> Settings:
    try:
        return Settings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{path.name} is not valid TOML: {error}") from error
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
        raise UserError(f"{path.name}: " + "; ".join(problems)) from error
