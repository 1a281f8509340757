#include <vector>

#include "tirflat/driver/driver.h"

int main(int argc, char** argv) { return tirflat::runProcess(std::vector<std::string>(argv + 1, argv + argc)); }
