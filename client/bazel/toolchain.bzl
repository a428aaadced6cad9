"""Ingot as a toolchain: its programs are inputs of each compile, so an upgrade runs them again."""

def _ingot_toolchain_impl(ctx):
    return [platform_common.ToolchainInfo(
        ingot = ctx.file.ingot,
        files = depset([ctx.file.ingot] + ctx.files.data),
    )]

ingot_toolchain = rule(
    implementation = _ingot_toolchain_impl,
    attrs = {
        "ingot": attr.label(allow_single_file = True, mandatory = True, cfg = "exec"),
        "data": attr.label_list(allow_files = True, cfg = "exec", doc = "ingotd, beside it."),
    },
)

_BUILD = """load("{rules}", "ingot_toolchain")

ingot_toolchain(name = "programs", ingot = "bin/ingot", data = glob(["bin/ingotd"], allow_empty = True))

toolchain(name = "toolchain", toolchain = ":programs", toolchain_type = "{type}")
"""

def _installed_ingot_impl(ctx):
    ingot = ctx.which("ingot")
    if not ingot:
        # Another toolchain may serve. If none does, Bazel says so.
        ctx.file("BUILD.bazel", 'toolchain_type(name = "none")\n' +
                                'toolchain(name = "toolchain", toolchain = ":none", toolchain_type = ":none")\n')
        return
    ctx.symlink(ingot, "bin/ingot")
    daemon = ingot.realpath.dirname.get_child("ingotd")
    if daemon.exists:
        ctx.symlink(daemon, "bin/ingotd")
    ctx.file("BUILD.bazel", _BUILD.format(
        rules = Label("//:toolchain.bzl"),
        type = Label("//:toolchain_type"),
    ))

installed_ingot = repository_rule(
    implementation = _installed_ingot_impl,
    doc = "The ingot on PATH, with the ingotd beside it.",
    environ = ["PATH"],
    local = True,
)
