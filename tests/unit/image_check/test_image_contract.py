import json

import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError, GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._cli import arguments
from ansible_collections.gpufleet.core.plugins.module_utils._cli.main import main
from ansible_collections.gpufleet.core.plugins.module_utils._image_check import (
    contract_rules,
    dockerfile_text,
    image_config_text,
    inspection,
    requirement_rules,
)

NODE = {"driver": ["535.183.01"], "cuda": ["12.2"], "brand": ["tesla"], "arch": ["7.0"]}
LABEL = "LABEL com.nvidia.volumes.needed=nvidia_driver\n"


def parsed(text):
    return dockerfile_text.parse(f"FROM scratch\n{text}", lambda _: None)


def checked(text, runtime, **options):
    return contract_rules.check(parsed(text), runtime, NODE, **options)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("env A=1 B=2", "1"),
        ("ENV A one two", "one two"),
        ('ENV A="a \\"b\\" \\$c"', 'a "b" $c'),
        ("ENV B=x\nENV A='$B':${B}:${C:-d}:${B:+e}", "$B:x:d:e"),
        ("ENV B=x A=$B", ""),
        ("ARG V=3\nENV A=\\\n# a comment\n\n$V", "3"),
        ("ENV A=1\nRUN <<END\nENV A=2\nEND", "1"),
        ("ENV A=1\nFROM scratch AS one\nENV A=2\nFROM ONE\nENV A=${A}3", "23"),
    ],
)
def test_a_dockerfiles_values(text, value):
    assert parsed(text).env["A"] == parsed(text.replace("\n", "\r\n")).env["A"] == value


@pytest.mark.parametrize("text", ['ENV A="b', "ENV A=1 B", "EVN A=1", "RUN <<END\nx"])
def test_a_broken_dockerfile_is_refused_with_its_line(text):
    with pytest.raises(ContentError) as caught:
        parsed(text)
    assert caught.value.line == 2


@pytest.mark.parametrize("text", ['{"config": {"digest": "a"}}', "[]", "[{}, {}]", '{"Config": {"Env": [1]}}', "{}"])
def test_json_that_is_not_one_images_config(text):
    with pytest.raises(ContentError):
        image_config_text.parse(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [f"FROM scratch\r\n{LABEL}", '[{"Config": {"Labels": {"com.nvidia.volumes.needed": ""}}}]']
)
def test_a_file_as_windows_saves_it(tmp_path, text, encoding):
    (path := tmp_path / "image").write_text(text, encoding)
    request = inspection.Request(str(path), "mesos", driver="535.1")
    assert inspection.check(request)["gets_gpu"] is True
    with pytest.raises(GpufleetError, match="no such file"):
        inspection.check(request._replace(image=f"{path}2"))


@pytest.mark.parametrize(
    ("requirement", "holds"),
    [
        ("cuda>=12.2", True),
        ("cuda>=12.10", False),
        ("cuda>=13.0 brand=tesla,driver>=535,driver<536", True),
        ("cuda>=13.0 brand=geforce,driver>=535", False),
        ("arch>=7.5", False),
    ],
)
def test_a_space_is_or_and_a_comma_is_and(requirement, holds):
    assert requirement_rules.holds(requirement, NODE) is holds
    assert requirement_rules.holds(requirement, {}) is None


@pytest.mark.parametrize(
    ("text", "runtime", "error"),
    [
        ("", "mesos", "no_label"),
        (f"{LABEL}ENV NVIDIA_VISIBLE_DEVICES=void", "mesos", "no_devices"),
        (f"{LABEL}ENV PATH=/usr/local/nvidia/bin;$PATH", "mesos", "semicolon"),
        ("", "cos", "library_path"),
        ("", "enroot", "no_devices"),
        ("ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,ngx", "enroot", "capabilities"),
        ("ENV NVIDIA_DRIVER_CAPABILITIES=utility", "kubernetes", "capabilities"),
        ("ENV NVIDIA_DRIVER_CAPABILITIES=compute;utility", "docker", "capabilities"),
        ("ENV LD_LIBRARY_PATH=/opt/lib:/usr/local/cuda/lib64/stubs", "apptainer", "stubs"),
    ],
)
def test_the_printed_lines_mend_the_image(text, runtime, error):
    verdict = checked(text, runtime)
    assert (verdict["gets_gpu"], verdict["findings"][0]["id"]) == (False, f"image.{error}")
    mended = checked("\n".join([text, *verdict["lines"]]), runtime)
    assert (mended["gets_gpu"], mended["findings"], mended["lines"]) == (True, [], [])


@pytest.mark.parametrize(
    ("text", "runtime", "gets_gpu"),
    [
        ("", "docker", True),
        ("ENV NVIDIA_REQUIRE_CUDA=cuda>=12.4", "docker", False),
        ("ENV NVIDIA_REQUIRE_CUDA=cuda>=12.4 NVIDIA_DISABLE_REQUIRE=1", "docker", True),
        ("ENV NVIDIA_REQUIRE_CUDA=cuda>=12.4", "apptainer", True),
        ("ENV NVIDIA_REQUIRE_CUDA=cuda>=13.0", "apptainer", False),
        ("ENV CUDA_VERSION=12.4.1", "docker", False),
        ("ENV NVIDIA_VISIBLE_DEVICES=all", "mesos", True),
        ("FROM elsewhere", "mesos", None),
        ("FROM elsewhere\nENV NVIDIA_DRIVER_CAPABILITIES=$NVIDIA_DRIVER_CAPABILITIES,video", "docker", True),
    ],
)
def test_verdicts(text, runtime, gets_gpu):
    assert json.loads(json.dumps(checked(text, runtime)))["gets_gpu"] is gets_gpu


def test_a_requirement_that_turns_on_an_unknown_brand_is_not_passed():
    image = parsed('ENV NVIDIA_REQUIRE_CUDA="cuda>=13.0 brand=tesla,driver>=535"')
    assert contract_rules.check(image, "docker", {**NODE, "brand": []})["gets_gpu"] is None


BY_ARCHITECTURE = """\
FROM scratch AS common
ARG MAJOR=12
FROM common AS for-amd64
ENV NVIDIA_REQUIRE_CUDA="cuda>=$MAJOR.6 brand=tesla,driver>=535,driver<536"
FROM common AS for-arm64
ENV NVIDIA_REQUIRE_CUDA="cuda>=$MAJOR.6"
FROM for-${TARGETARCH}
ARG TARGETOS
ENV CUDA_VERSION=12.6.1 SYSTEM=$TARGETOS
"""


@pytest.mark.parametrize(("machine", "gets_gpu"), [("x86_64", True), ("aarch64", False)])
def test_c10_the_stage_follows_the_architecture(machine, gets_gpu):
    image = dockerfile_text.parse(BY_ARCHITECTURE, lambda _: None, machine=machine)
    assert (image.env["SYSTEM"], image.unread_base) == ("linux", "")
    assert contract_rules.check(image, "docker", NODE)["gets_gpu"] is gets_gpu


def test_build_args_outrank_defaults_and_the_architecture(tmp_path, capsys):
    (path := tmp_path / "Dockerfile").write_text(BY_ARCHITECTURE)
    words = ["check-image", "--runtime=docker", "--driver=535.1", "--mode=legacy", "--build-arg=TARGETARCH=arm64"]
    for more, gets_gpu in (([], False), (["--build-arg", "MAJOR=11"], True)):
        main([*words, *more, "--json", str(path)])
        assert json.loads(capsys.readouterr().out)["gets_gpu"] is gets_gpu


@pytest.mark.parametrize(("brand", "findings"), [("geforce", ["image.forward_compatibility"]), ("tesla", [])])
def test_c11_a_geforce_has_no_forward_compatibility(brand, findings):
    image = parsed(f'ENV NVIDIA_REQUIRE_CUDA="cuda>=12.4 brand={brand},driver>=535,driver<536"')
    verdict = contract_rules.check(image, "docker", {**NODE, "brand": [brand]})
    assert (verdict["gets_gpu"], [one["id"] for one in verdict["findings"]]) == (True, findings)


@pytest.mark.parametrize(
    ("text", "verdicts"),
    [
        ("ENV NVIDIA_DRIVER_CAPABILITIES=utility", [False, True, None]),
        ("ENV NVIDIA_REQUIRE_CUDA=cuda>=12.4", [False, True, None]),
        ("ENV NVIDIA_REQUIRE_CUDA=cuda>=13.0", [False, False, False]),
        ("", [True, True, True]),
    ],
)
def test_only_the_hook_enforces_the_images_variables(text, verdicts):
    assert [checked(text, "docker", mode=mode)["gets_gpu"] for mode in ("legacy", "jit-cdi", None)] == verdicts


def test_old_mesos_reads_only_the_label_and_adds_no_path():
    verdict = checked("ENV NVIDIA_VISIBLE_DEVICES=all CUDA_VERSION=9.0.176", "mesos", mesos="1.7.2")
    errors = [one["id"] for one in verdict["findings"] if one["severity"] == "error"]
    assert errors == ["image.no_label", "image.library_path"]
    assert 'LABEL com.nvidia.cuda.version="9.0.176"' in verdict["lines"]


def test_the_tool_offers_every_runtime(capsys):
    with pytest.raises(SystemExit):
        arguments.parser().parse_args(["check-image", "--help"])
    assert f"{{{','.join(contract_rules.RUNTIMES)}}}" in capsys.readouterr().out
