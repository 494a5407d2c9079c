// Functions of a library that is loaded at run time and stays for the life of the process.
#pragma once

#include <dlfcn.h>

#include "base/error.hpp"

namespace muster::transport {

class SharedLibrary {
 public:
  /// `remedy` ends the message of any error.
  SharedLibrary(const char* name, const char* remedy)
      : handle_(dlopen(name, RTLD_NOW | RTLD_NODELETE)), name_(name), remedy_(remedy) {
    if (handle_ == nullptr) {
      throw Error(Fault::system, "cannot load ", name, " (", dlerror(), "); ", remedy);
    }
  }

  void* find(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) throw Error(Fault::system, name_, " lacks ", symbol, "; ", remedy_);
    return address;
  }

 private:
  void* handle_;
  const char* name_;
  const char* remedy_;
};

}  // namespace muster::transport

// Declares a member that points to `function` in the SharedLibrary member named `library`. The
// second step lets a header's macro pick the symbol's version, as cuda.h does.
#define MUSTER_IMPORT(function) MUSTER_IMPORT_SYMBOL(function)
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define MUSTER_IMPORT_SYMBOL(symbol) \
  decltype(&::symbol) symbol = reinterpret_cast<decltype(&::symbol)>(library.find(#symbol))
// NOLINTEND(bugprone-macro-parentheses)
