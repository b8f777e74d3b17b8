# Gradients are made of ops, and ops of graphs, so the two folders are one library.
weft_library(graph PUBLIC weft_layouts weft_kernels FOLDERS ../ops)
weft_set_up_code(weft_graph)
