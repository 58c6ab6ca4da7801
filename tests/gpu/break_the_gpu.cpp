// A plugin library that, once the file named by $BREAK_WHEN exists, runs a kernel that traps. That leaves
// the process's CUDA context in an error that cannot be recovered from.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <thread>

namespace {

constexpr char kTrap[] = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry fail() { trap; }";

template <typename... Arguments>
void driver(char const* name, Arguments... arguments) {
    reinterpret_cast<int (*)(Arguments...)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), name))(arguments...);
}

void wait_and_trap() {
    while (access(std::getenv("BREAK_WHEN"), F_OK) != 0) usleep(10'000);
    void *context = nullptr, *module = nullptr, *kernel = nullptr;
    driver("cuDevicePrimaryCtxRetain", &context, 0);
    driver("cuCtxSetCurrent", context);
    driver("cuModuleLoadData", &module, kTrap);
    driver("cuModuleGetFunction", &kernel, module, "fail");
    driver("cuLaunchKernel", kernel, 1U, 1U, 1U, 1U, 1U, 1U, 0U, nullptr, nullptr, nullptr);
    driver("cuCtxSynchronize");
}

[[maybe_unused]] bool const started = (std::thread(wait_and_trap).detach(), true);

}  // namespace
