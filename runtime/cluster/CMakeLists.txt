weft_library(cluster PUBLIC weft_layouts MPI::MPI_CXX Threads::Threads)
