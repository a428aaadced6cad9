"""Compiles models with Ingot."""

load("@rules_cc//cc:defs.bzl", "cc_library")

_TOOLCHAIN = Label("//:toolchain_type")

def _ingot_sources_impl(ctx):
    toolchain = ctx.toolchains[_TOOLCHAIN]
    name = ctx.attr.model_name
    stem = ctx.label.name + "/" + name
    sources = [ctx.actions.declare_file(stem + end) for end in [".c", "_kernels.c", "_weights.c"]]
    header = ctx.actions.declare_file(stem + ".h")
    report = ctx.actions.declare_file(stem + ".json")

    arguments = ctx.actions.args()
    arguments.add_all(["compile", ctx.file.model, "--name", name, "--output", header.dirname])

    # Bazel's C rules do not track a file that only the assembler reads.
    arguments.add_all(["--target", ctx.attr.target, "--weights", "c"])
    arguments.add_all([ctx.expand_location(option, ctx.attr.data) for option in ctx.attr.options])
    ctx.actions.run(
        executable = toolchain.ingot,
        tools = toolchain.files,
        toolchain = _TOOLCHAIN,
        arguments = [arguments],
        inputs = [ctx.file.model] + ctx.files.data,
        outputs = sources + [header, report],
        # For the C compiler that calibrates, and for INGOT_SERVER if it is given with --action_env.
        use_default_shell_env = True,
        mnemonic = "IngotCompile",
        progress_message = "Compiling the model %s for %s" % (name, ctx.attr.target),
    )
    return [
        DefaultInfo(files = depset(sources)),
        OutputGroupInfo(header = depset([header]), report = depset([report])),
    ]

_ingot_sources = rule(
    implementation = _ingot_sources_impl,
    attrs = {
        "model": attr.label(allow_single_file = True, mandatory = True),
        "model_name": attr.string(mandatory = True),
        "target": attr.string(mandatory = True),
        "data": attr.label_list(allow_files = True),
        "options": attr.string_list(),
    },
    toolchains = [_TOOLCHAIN],
)

def ingot_model(name, model, target, data = [], options = [], **kwargs):
    """A cc_library of a compiled model, whose users include "NAME.h".

    Args:
      name: The library's name, which starts its C symbols.
      model: A TFLite or ONNX file.
      target: From `ingot targets`. Not "host": Bazel shares results between machines.
      data: The model's external data, and the files that `options` name by $(location).
      options: More flags for `ingot compile`.
      **kwargs: For cc_library; `copts` should turn on the target's instructions.
    """
    if target == "host":
        fail("name the target, such as x86-64-v3: 'host' differs between machines")
    _ingot_sources(
        name = name + "_sources",
        model = model,
        model_name = name,
        target = target,
        data = data,
        options = options,
    )
    native.filegroup(name = name + "_header", srcs = [name + "_sources"], output_group = "header")
    cc_library(
        name = name,
        srcs = [name + "_sources"],
        hdrs = [name + "_header"],
        includes = [name + "_sources"],
        linkopts = kwargs.pop("linkopts", []) + ["-lm"],
        **kwargs
    )
