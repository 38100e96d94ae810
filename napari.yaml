name: napari-epitome
display_name: Epitome
