"""The build backend of both wheels: maturin's, with its audit turned on.

Under pip, maturin tags a wheel `linux_x86_64`, which pip then installs beside any glibc. Only an
argument changes that, and no setting in pyproject.toml. With it, maturin checks the symbols that
the binary needs, and gives the oldest manylinux tag that is true.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import maturin  # type: ignore[import-untyped]
from maturin import (  # noqa: F401
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
)


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
) -> str:
    arguments = ["--compatibility", *maturin.get_maturin_pep517_args(config_settings)]
    name: str = maturin.build_wheel(wheel_directory, {"build-args": arguments}, metadata_directory)
    return name
