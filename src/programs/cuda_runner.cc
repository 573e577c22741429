#include "cli/cli.h"
#include "cuda/install.h"

int main(int argc, char** argv) {
  mind::cuda::install();
  return mind::cli::runner_main(argc, argv);
}
