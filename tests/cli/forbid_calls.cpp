// usage: forbid_calls memfd|process_vm errno|kill PROGRAM...
// Runs a program under a seccomp filter that forbids one kind of call, as containers do.
// With process_vm_* goes ptrace.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string_view>

int main(int argc, char** argv) {
  if (argc < 4) return 2;
  const bool memfd = std::string_view(argv[1]) == "memfd";
  const uint32_t first = memfd ? SYS_memfd_create : SYS_process_vm_readv;
  const uint32_t second = memfd ? SYS_memfd_create : SYS_process_vm_writev;
  const uint32_t third = memfd ? SYS_memfd_create : SYS_ptrace;
  const uint32_t refusal =
      std::string_view(argv[2]) == "kill" ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, first, 3, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, second, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, third, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, refusal),
  };
  const sock_fprog filter{sizeof rules / sizeof rules[0], rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
    execvp(argv[3], &argv[3]);
  }
  std::perror("forbid_calls");
  return 2;
}
