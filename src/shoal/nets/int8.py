"""Linear layers that multiply in 8 bits through onnxruntime, which is twice as fast where a CPU lacks bf16."""

from typing import Any

import torch
from torch import Tensor, nn

LARGEST_WEIGHT = 63  # AVX2 adds each pair of products in 16 bits, which weights of all 8 could overflow


class Int8Linear(nn.Module):
    """Only predicts, and on one thread: callers run an image on each core.

    Each call's inputs are rounded over their own range, so an image's answer must not share a call with another's.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        scale = weight.abs().amax(dim=1).clamp(min=1e-12) / LARGEST_WEIGHT
        rounded = (weight / scale[:, None]).round().to(torch.int8).T
        self.session = _session({"weight": rounded, "scale": scale, "bias": bias})

    def forward(self, x: Tensor) -> Tensor:
        return torch.from_numpy(self.session.run(None, {"x": x.numpy()})[0])


def _session(constants: dict[str, Tensor]) -> Any:
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    domain = "com.microsoft"
    node = helper.make_node("DynamicQuantizeMatMul", ["x", "weight", "scale", "", "bias"], ["y"], domain=domain)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    values = [numpy_helper.from_array(tensor.detach().numpy(), name) for name, tensor in constants.items()]
    versions = [helper.make_opsetid("", 21), helper.make_opsetid(domain, 1)]
    model = helper.make_model(
        helper.make_graph([node], "linear", [x], [y], values), opset_imports=versions, ir_version=10
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False  # an arena for each layer would add up
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
