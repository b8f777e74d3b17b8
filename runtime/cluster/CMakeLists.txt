weft_library(cluster PUBLIC weft_layouts MPI::MPI_C Threads::Threads)
