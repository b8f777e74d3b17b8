// The weft command.
#include "launch/main.h"

int main(int argc, char** argv) { return weft::run_command(argc, argv); }
