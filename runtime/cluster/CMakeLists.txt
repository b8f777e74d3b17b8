weft_library(cluster PUBLIC weft_layouts Threads::Threads PRIVATE MPI::MPI_C ${CMAKE_DL_LIBS})
