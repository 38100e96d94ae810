"""The napari plugin: widgets, reader, writer and samples. It holds no mathematics."""
