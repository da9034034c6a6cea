"""Compiles the hot modules with mypyc when a wheel is built, from the source that it also holds.

If they cannot be compiled, as with no C compiler, the wheel has the source alone. So does one that
is built with HATCH_BUILD_NO_HOOKS=true, and an editable install is never compiled.
"""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = "fleet_overlay"
"""All the code is in this one library, so that calls between modules are direct."""
TYPE_CHECK_OPTIONS = ["--config-file=", "--follow-imports=silent", "--ignore-missing-imports"]
"""The modules that are not compiled import libraries that a build does not have."""


class CompileHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = Path(mkdtemp())
        if version == "editable":
            return
        command = [sys.executable, __file__, str(self._scratch), *self.config["modules"]]
        if subprocess.run(command, cwd=self.root).returncode:
            self.app.display_warning("Overlay could not be compiled, so it will run more slowly.")
            return
        build_data.update(pure_python=False, infer_tag=True)
        built = self._scratch / "lib"
        for path in built.rglob("*.so"):
            build_data["force_include"][str(path)] = str(path.relative_to(built))

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._scratch)


def compile_modules(scratch: str, *modules: str) -> None:
    """Leave the extension modules in `scratch`/lib, or raise an error."""
    from mypyc.build import mypycify
    from setuptools import Distribution, Extension
    from setuptools.command.build_ext import build_ext

    class OnEveryCore(build_ext):
        """setuptools would compile the library's files one after another."""

        def build_extension(self, ext: Extension) -> None:
            def compile_file(source: str) -> str:
                options = {"include_dirs": ext.include_dirs, "extra_postargs": flags}
                return self.compiler.compile([source], self.build_temp, **options)[0]

            # A warning of a newer compiler must not cost its user the compiled build.
            flags = [*ext.extra_compile_args, "-w"]
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                ext.extra_objects, ext.sources = list(pool.map(compile_file, ext.sources)), []
            super().build_extension(ext)

    extensions = mypycify(
        [*TYPE_CHECK_OPTIONS, f"--cache-dir={scratch}/types", *modules],
        opt_level="1",
        debug_level="0",
        multi_file=True,
        target_dir=f"{scratch}/c",
        group_name=LIBRARY,
    )
    command = OnEveryCore(Distribution({"ext_modules": extensions, "packages": []}))
    command.build_lib, command.build_temp = f"{scratch}/lib", f"{scratch}/objects"
    command.ensure_finalized()
    command.run()


if __name__ == "__main__":
    compile_modules(*sys.argv[1:])
