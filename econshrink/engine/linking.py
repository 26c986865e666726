"""Compiles helpers only as far as a kernel needs them.

numba optimizes each function together with all that it calls, and turns that into machine code.
For a helper both are wasted, since its kernel does them again.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _ForLinking(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._shared_module = self._get_module_for_linking().clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # which emits no code
        super()._finalize_final_module()


class HelperCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
