"""Checks on the INCAR tags that a user overrides."""

from typing import Any


def checked_tags(incar: dict[str, Any]) -> dict[str, Any]:
    return {tag.strip().upper(): value for tag, value in incar.items()}
