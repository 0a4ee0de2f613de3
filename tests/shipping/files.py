"""The team's network as the files that converters write."""

import json

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from tests.unearned.teams import Team, weights

STATE = weights()
_MIX = torch.randn(3, 6, generator=torch.Generator().manual_seed(1))
STATE |= {
    "head.weight": STATE["head.weight"] + 0.05 * _MIX,
    "head.bias": torch.tensor([0.05, 0, -0.03]),
}


def graph(
    *,
    batch="N",
    last=False,
    bgr=False,
    scale=1,
    dtype=np.float32,
    head="Gemm",
    ending=None,
    opset=13,
):
    """It computes what the team's module does, on pixels in the form described."""
    real = np.float16 if dtype == np.float16 else np.float32
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(real))
    conv = STATE["conv.weight"].numpy() / scale / np.sqrt(1 + 1e-5)
    weight, bias = STATE["head.weight"].numpy(), STATE["head.bias"].numpy()
    stored = {"conv": conv[:, ::-1] if bgr else conv, "bias": bias}
    stored["weight"] = {"Gemm": weight, "MatMul": weight.T, "Conv": weight[:, :, None, None]}[head]
    steps = [("Cast", [], {"to": kind})] if dtype != real else []
    steps += [("Transpose", [], {"perm": [0, 3, 1, 2]})] * last
    steps += [("Conv", ["conv"], {}), ("Relu", [], {}), ("GlobalAveragePool", [], {})]
    steps += {
        "Gemm": [("Flatten", [], {}), ("Gemm", ["weight", "bias"], {"transB": 1})],
        "MatMul": [("Flatten", [], {}), ("MatMul", ["weight"], {}), ("Add", ["bias"], {})],
        "Conv": [("Conv", ["weight", "bias"], {}), ("Flatten", [], {})],
    }[head]
    steps += [(ending, [], {})] if ending else []
    names = ["pixels", *(f"{op.lower()}_{at}" for at, (op, _, _) in enumerate(steps))]
    nodes = [
        helper.make_node(op, [names[at], *more], [names[at + 1]], f"node_{at}", **attributes)
        for at, (op, more, attributes) in enumerate(steps)
    ]
    shape = [batch, 6, 6, 3] if last else [batch, 3, 6, 6]
    given = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    made = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("pixels", given, shape)],
        [helper.make_tensor_value_info(names[-1], kind, [batch, 3])],
        [numpy_helper.from_array(value.astype(real), name) for name, value in stored.items()],
    )
    return helper.make_model(made, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def with_second_input(model):
    model.graph.input.append(helper.make_tensor_value_info("speed", TensorProto.FLOAT, [1]))
    return model


class Shipper(Team):
    """Beside the module `net`, the model `ship` is a file, and is the candidate."""

    def __init__(self, folder):
        super().__init__(folder)
        torch.save(STATE, folder / "epoch_1.pt")
        self.ship = self.case["models"]["ship"] = {"file": "ship.onnx"}
        self.case["release"]["model"] = "ship"
        self.case["supervisors"] |= {"knn": {"method": "knn", "k": 3}, "react": "react"}
        self.onnx(graph())

    def module(self):
        module = self.load("net.py:build")()
        module.load_state_dict(STATE, strict=False)
        return module.eval()

    def onnx(self, model, name="ship.onnx", **options):
        onnx.save(model, self.folder / name, **options)

    def quantise(self, form, *, dim=1.0, **options):
        """With ONNX Runtime's own tool. `dim` darkens the images that it calibrates on."""
        images = self.images["in_distribution"][:60].transpose(0, 3, 1, 2) / np.float32(255)
        batches = iter([{"pixels": images * np.float32(dim)}])

        class Reader(quantization.CalibrationDataReader):
            def get_next(self):
                return next(batches, None)

        file, form = self.folder / "ship.onnx", quantization.QuantFormat[form]
        quantization.quantize_static(file, file, Reader(), quant_format=form, **options)

    def path(self):
        self.write("case.yaml", json.dumps(self.case, indent=1))
        return self.folder / "case.yaml"


def assert_scores_alike(results, tolerance, supervisors=("baseline", "knn", "react")):
    """The file's beside the module's, as a share of their spread."""
    for name in supervisors:
        found, due = (results.scores(model=model, supervisor=name) for model in ("ship", "net"))
        assert np.abs(found - due).max() <= tolerance * np.ptp(due), name


def assert_bare_runtime_repeats(team, results):
    session = onnxruntime.InferenceSession(results.bundle / "guard.onnx")
    assert [one.name for one in session.get_outputs()] == [
        *("label", "prediction", "score", "accepted")
    ]
    seen = set()
    for name, part in [*((x, "verify") for x in team.images), ("in_distribution", "calibrate")]:
        images = team.images[name][list(map(int, results.samples(name, part=part)))]
        found = [session.run(None, {"images": image[None]}) for image in images]
        label, prediction, score, accepted = map(np.concatenate, zip(*found, strict=True))
        recorded = results.scores(name, part=part)
        assert score.tolist() == recorded.tolist()
        assert accepted.tolist() == (recorded < results.candidate.threshold).tolist()
        assert label.tolist() == np.where(accepted, prediction, -1).tolist()
        seen |= set(accepted.tolist())
    assert seen == {True, False}
    return session
