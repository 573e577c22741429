#include "cli/cli.h"
#include "cuda/install.h"

int main(int argc, char** argv) {
  mind::cuda::install();
  return mind::cli::mindc_main(argc, argv);
}
