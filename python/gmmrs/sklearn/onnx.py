"""Export by skl2onnx, which knows a model by its exact class or by the methods below.

It calls them during an export, so nobody else pays for importing it.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from .hooks import Hooks


class OnnxExport:
    """Hands an estimator to skl2onnx's converter for the class that it stands in for."""

    _ONNX_ALIAS: ClassVar[str]
    _hooks: ClassVar[Hooks]

    def onnx_parser(self) -> Callable[..., list[Any]]:
        from skl2onnx import update_registered_converter
        from skl2onnx.common.data_types import Int64TensorType, guess_tensor_type

        if replaced := self._hooks.replaced_in_scoring(self):
            raise TypeError(f"an ONNX model cannot follow this class's own {replaced[0]}")
        # Only a registered class may take options.
        update_registered_converter(
            type(self),
            self._ONNX_ALIAS,
            self.onnx_shape_calculator(),
            self.onnx_converter(),
            options={"score_samples": [True, False]},
        )

        def outputs(scope: Any, inputs: list[Any]) -> list[Any]:
            kinds = {"label": Int64TensorType(), "probabilities": guess_tensor_type(inputs[0].type)}
            if scope.get_options(self, {"score_samples": False})["score_samples"]:
                kinds["score_samples"] = guess_tensor_type(inputs[0].type)
            return [scope.declare_local_variable(name, kind) for name, kind in kinds.items()]

        return outputs

    def onnx_shape_calculator(self) -> Any:
        from skl2onnx.shape_calculators.mixture import calculate_gaussian_mixture_output_shapes

        return calculate_gaussian_mixture_output_shapes

    def onnx_converter(self) -> Any:
        from skl2onnx.operator_converters.gaussian_mixture import convert_sklearn_gaussian_mixture

        return convert_sklearn_gaussian_mixture
