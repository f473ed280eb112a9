"""Exports every architecture as an ONNX graph without weights, so that a model file runs where torch is missing.

After changing `networks`, run ``python -m mottrack_plugins.odesa.graphs`` and commit the archive that it writes.
"""

import io
import warnings
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import onnx
import torch

from mottrack_plugins.odesa.model_file import ARCHITECTURES, GRAPHS, Architecture
from mottrack_plugins.odesa.networks import build_network


def export_graph(architecture: Architecture) -> bytes:
    """The graph names each weight as a model file does, and expects its values from outside."""
    network, exported = build_network(architecture).eval(), io.BytesIO()
    state = network.state_dict()
    for number, values in enumerate(state.values()):
        values.fill_(number)  # the exporter would merge weights that are equal
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            network,
            (torch.zeros(2, 3, architecture.size, architecture.size),),
            exported,  # type: ignore[arg-type]
            input_names=["pixels"],
            output_names=["vectors"],
            dynamic_axes={"pixels": {0: "crops"}, "vectors": {0: "crops"}},
            opset_version=20,
            dynamo=False,  # the newer exporter needs onnxscript
            export_params=False,  # which makes the weights further inputs
            do_constant_folding=False,
        )
    model = onnx.load_from_string(exported.getvalue())
    for name in (each.name for each in model.graph.input[1:]):
        weight = model.graph.initializer.add(name=name, dims=state[name].shape, data_type=onnx.TensorProto.FLOAT)
        weight.data_location = onnx.TensorProto.EXTERNAL
        weight.external_data.add(key="location", value=name)
    del model.graph.input[1:]
    return model.SerializeToString()


if __name__ == "__main__":
    with ZipFile(GRAPHS, "w") as archive:
        for each in ARCHITECTURES:
            archive.writestr(ZipInfo(each.graph_name), export_graph(each), ZIP_DEFLATED)  # undated, so it repeats
