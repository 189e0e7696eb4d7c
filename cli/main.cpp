#include <iostream>
#include <new>

#include "commands.hpp"
#include "console.hpp"

int main(int argc, char** argv) try {
  using namespace fusde::cli;
  return std::visit(
      []<class Chosen>(const Chosen& command) {
        if constexpr (std::is_same_v<Chosen, Exit>) {
          return command.status;
        } else {
          run(command);
          return 0;
        }
      },
      parse_arguments(argc, argv));
} catch (const fusde::cli::Interrupted& interruption) {
  std::cerr << "fusde: " << interruption.what() << '\n';
  return 128 + interruption.signal;
} catch (const std::bad_alloc&) {
  std::cerr << "fusde: out of memory\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << "fusde: " << fusde::printable(error.what()) << '\n';
  return 1;
}
