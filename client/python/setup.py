"""Builds the extension against the librdmabroker that pkg-config finds."""

import os
import shlex
import subprocess
import sysconfig
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

REMEDY = """\
Install the package librdmabroker-dev, or build rdmabroker and run "make install".
If it is under a prefix or only staged, set PKG_CONFIG_PATH to the folder that holds rdmabroker.pc."""


def pkg_config(option, **environment):
    command = [*shlex.split(os.environ.get("PKG_CONFIG", "pkg-config")), option, "rdmabroker"]
    try:
        result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    except FileNotFoundError:
        raise SystemExit(f"error: there is no {command[0]}. Install the package pkgconf.") from None
    if result.returncode != 0:
        raise SystemExit(f"{result.stderr}error: pkg-config cannot find librdmabroker.\n{REMEDY}")
    return result.stdout.strip()


def staging_folder():
    """The DESTDIR of an installation that does not lie where its rdmabroker.pc says, or ''."""
    found = os.path.abspath(pkg_config("--variable=pcfiledir").replace("\\ ", " "))
    meant = os.path.normpath(pkg_config("--variable=libdir") + "/pkgconfig")
    return found.removesuffix(meant) if found.endswith(meant) else ""


class BuildExtension(build_ext):
    def build_extension(self, extension):
        if not any(os.path.exists(f"{folder}/Python.h") for folder in self.include_dirs):
            raise SystemExit(f"error: {sysconfig.get_path('include')} has no Python.h. "
                             "Install the package python3-dev.")
        # Who sets a sysroot is making a package, which must not name the folder it was built in.
        packaging = "PKG_CONFIG_SYSROOT_DIR" in os.environ
        root = "" if packaging else staging_folder()
        environment = {"PKG_CONFIG_SYSROOT_DIR": root} if root else {}
        libs = shlex.split(pkg_config("--libs", **environment))
        extension.extra_compile_args += shlex.split(pkg_config("--cflags", **environment))
        extension.extra_link_args += libs
        if not packaging:
            # pkg-config leaves out the folders that the loader searches anyway.
            extension.runtime_library_dirs += [flag[2:] for flag in libs if flag.startswith("-L")]
        super().build_extension(extension)


setup(
    ext_modules=[
        Extension(
            "rdmabroker._native",
            sorted(glob("native/*.c")),
            extra_compile_args=["-std=gnu11", "-fvisibility=hidden"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_ext": BuildExtension},
    # What an earlier build left may have been linked to another librdmabroker.
    options={"build_ext": {"force": True}, "bdist_wheel": {"py_limited_api": "cp311"}},
)
