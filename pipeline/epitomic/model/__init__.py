"""The epitome, its file format, axes and scaling, and the one EM loop."""
