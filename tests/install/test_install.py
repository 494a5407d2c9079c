"""Installs and packs the build in MUSTER_BUILD, moves the results, and uses them."""

import os
import re
import shutil
import tempfile
import unittest
from pathlib import Path

from support import SOURCE, User, can_hide, check_nothing_names, files, run

BUILD = Path(os.environ["MUSTER_BUILD"]).resolve()
NCCL_LICENSE = os.environ.get("NCCL_LICENSE")
RUST_OPTIONS = os.environ.get("MUSTER_RUST_OPTIONS")


class Prefix:
    """What holds of a prefix, however it was made. `make` returns one, somewhere in a folder."""

    @classmethod
    def setUpClass(cls):
        temporary = tempfile.TemporaryDirectory()
        cls.addClassCleanup(temporary.cleanup)
        cls.folder = Path(temporary.name).resolve()
        cls.prefix = cls.make(cls.folder / "first").rename(cls.folder / "moved")
        shutil.rmtree(cls.folder / "first")

    def user(self):
        return User(self.folder / self._testMethodName, [SOURCE, BUILD])

    def test_it_holds_every_library_that_was_built(self):
        built = {path.name for pattern in ("libmuster[._]*", "libnccl-rma-muster.so")
                 for path in (BUILD / "lib").glob(pattern)}  # fmt: skip
        self.assertIn("libmuster_device.bc", built)
        self.assertLessEqual(built, {path.name for path in files(self.prefix)})

    def test_it_holds_both_licences_or_says_that_nccls_is_missing(self):
        (notice,) = self.prefix.glob("**/NOTICE")
        self.assertEqual(notice.with_name("LICENSE").read_text(), (SOURCE / "LICENSE").read_text())
        nccls = notice.with_name("LICENSE.NCCL")
        if NCCL_LICENSE:
            self.assertEqual(nccls.read_bytes(), Path(NCCL_LICENSE).read_bytes())
            self.assertIn(f"package is in {nccls.name}", notice.read_text())
        else:
            self.assertFalse(nccls.exists())
            self.assertIn("licence text was not found", notice.read_text())

    def test_its_notice_is_the_projects_and_comes_with_docas_terms(self):
        (notice,) = self.prefix.glob("**/NOTICE")
        self.assertTrue(notice.read_text().startswith((SOURCE / "NOTICE").read_text()))
        terms = notice.with_name("LICENSE.DOCA").read_text()
        self.assertRegex(terms, r"(?s)^SPDX.*NVIDIA.*in binary form.*SUCH DAMAGE\.\n$")

    def test_its_notice_names_each_library_that_holds_the_cuda_runtime(self):
        libraries = {path.name.partition(".")[0] + ".so" for path in self.prefix.glob("**/lib*.so*")
                     if b"cudaErrorInvalidValue" in path.read_bytes()}  # fmt: skip
        self.assertIn("libmuster.so", libraries)
        (paragraph,) = (p for p in (SOURCE / "NOTICE").read_text().split("\n\n") if "runtime" in p)
        self.assertEqual(set(re.findall(r"lib[\w-]+\.so", paragraph)), libraries)

    def test_its_notice_names_each_holder_of_copyright_in_nccls_headers(self):
        headers = Path(os.environ["NCCL_ROOT"]) / "include/nccl_device"
        text = "".join((headers / name).read_text() for name in files(headers))
        holders = set(re.findall(r"Copyright (?:\(c\) )?[-0-9, ]*([A-Za-z]+)", text))
        self.assertIn("NVIDIA", holders)
        for holder in holders:
            self.assertIn(holder, (SOURCE / "NOTICE").read_text())

    def test_nothing_leads_back_to_the_checkout_or_the_build(self):
        check_nothing_names([SOURCE, BUILD, self.folder / "first"], self.prefix)

    def test_find_package(self):
        self.user().check_find_package(self.prefix)

    def test_pkg_config(self):
        self.user().check_pkg_config(self.prefix)


class Install(Prefix, unittest.TestCase):
    @classmethod
    def make(cls, folder):
        cls.log = run("cmake", "--install", BUILD, "--prefix", folder / "prefix")
        return folder / "prefix"

    def test_it_warns_only_where_nccls_licence_is_missing(self):
        self.assertEqual("-DNCCL_LICENSE=" in self.log, not NCCL_LICENSE, self.log)

    def build_snippet(self, page, image, *options):
        """Builds the page's CMake snippet, in a project whose program `app` reads `image`."""
        text = (SOURCE / "docs" / page).read_text()
        (snippet,) = re.findall(r"^```cmake\n(find_package.*?)^```", text, re.DOTALL | re.MULTILINE)
        project = self.user().source
        (project / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.25)\nproject(app LANGUAGES C CXX CUDA)\n"
            f"add_executable(app app.c)\n{snippet}"
        )
        (project / "app.c").write_text(
            f"extern const unsigned long long {image}[];\n"
            f"int main(void) {{ return !{image}[0]; }}\n"
        )
        crate = shutil.copytree(SOURCE / "examples/07_rust/kernel", project / "kernels")
        manifest = (crate / "Cargo.toml").read_text()
        installed = f'path = "{self.prefix}/share/muster/rust"'
        (crate / "Cargo.toml").write_text(re.sub(r'path = ".*"', installed, manifest))
        options = (f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DCMAKE_CUDA_ARCHITECTURES=90", *options)
        run("cmake", "-S", project, "-B", project / "build", *options)
        run("cmake", "--build", project / "build")
        run(project / "build/app")

    def test_the_manuals_snippet_for_a_c_kernel(self):
        self.build_snippet("install.md", "my_kernel")

    def test_the_manuals_snippet_for_a_rust_kernel(self):
        if not RUST_OPTIONS:
            self.skipTest("no Rust for the GPU")
        self.build_snippet("rust.md", "my_kernels", *RUST_OPTIONS.split("|"))

    def test_the_user_cannot_read_the_checkout_or_the_build(self):
        if not can_hide():
            self.skipTest("no mount namespace")
        user = self.user()
        for path in (SOURCE / "include/muster/muster.h", BUILD / "lib/libmuster.so"):
            self.assertTrue(path.exists())
            user.run("test", "!", "-e", path)


class Archive(Prefix, unittest.TestCase):
    @classmethod
    def make(cls, folder):
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
        (archive,) = folder.glob("muster-*.tar.gz")
        run("tar", "-xf", archive, "-C", folder)
        return folder / archive.name.removesuffix(".tar.gz")

    def test_it_holds_the_same_files_as_an_install(self):
        run("cmake", "--install", BUILD, "--prefix", self.folder / "install")
        self.assertEqual(files(self.prefix), files(self.folder / "install"))
