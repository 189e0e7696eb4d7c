#include <iostream>
#include <new>

#include <fusde/core/machine.hpp>

#include "commands.hpp"
#include "console.hpp"
#include "own_inputs.hpp"

int main(int argc, char** argv) try {
  using namespace fusde::cli;
  const Command command = parse_arguments(argc, argv);
  protect_inputs(command);
  const int status = std::visit(
      []<class Chosen>(const Chosen& chosen) {
        if constexpr (std::is_same_v<Chosen, Exit>) {
          return chosen.status;
        } else {
          run(chosen);
          return 0;
        }
      },
      command);
  fusde::require<fusde::FileError>(std::cout.flush().good(), "cannot write to standard output");
  return status;
} catch (const fusde::cli::Interrupted& interruption) {
  std::cerr << "fusde: " << interruption.what() << '\n';
  return 128 + interruption.signal;
} catch (const std::bad_alloc&) {
  std::cerr << "fusde: out of memory: the job needs more than the " << (fusde::available_bytes() >> 20)
            << " MiB that this process may have\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << "fusde: " << fusde::printable(error.what()) << '\n';
  return 1;
}
