"""CUDA kernels, each .cu file beside its launcher. They know tensors and tables, not presets or flags."""

__all__: list[str] = []
