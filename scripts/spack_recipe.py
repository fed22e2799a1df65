"""Spack's recipe for stagecut. docs/installation.md says how to use it."""

from spack.package import conflicts, depends_on, license, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage


class Stagecut(CMakePackage):  # type: ignore[misc]
    """Profiler and planner for training large models."""

    has_code = False  # `spack dev-build` supplies the source.
    license("Apache-2.0")
    version("0.1.0")

    variant("mpi", default=True, description="Build the profiler")
    variant("cuda", default=False, description="Build the CUDA and NCCL plug-in")
    conflicts("+cuda", when="~mpi")

    depends_on("c", type="build")
    depends_on("cxx", type="build", when="+cuda")
    depends_on("cmake@3.18:", type="build")
    depends_on("hdf5@1.10.2:")
    depends_on("jansson")
    depends_on("libevent")
    depends_on("libyaml")
    depends_on("mpi", when="+mpi")
    depends_on("openblas", when="+mpi")
    depends_on("cuda@12:", when="+cuda")
    depends_on("cudnn@9:", when="+cuda")
    depends_on("nccl", when="+cuda")

    def cmake_args(self) -> list[str]:
        return [
            self.define_from_variant("STAGECUT_MPI", "mpi"),
            self.define_from_variant("STAGECUT_CUDA", "cuda"),
            self.define("STAGECUT_TESTS", False),
        ]
