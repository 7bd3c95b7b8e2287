// A verbs program built with AddressSanitizer. With an argument, it has a bug for ASan to find.
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  (void)argv;
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
  if (context == NULL) return 1;
  puts(ibv_get_device_name(context->device));
  volatile char* bytes = malloc(2);
  bytes[argc] = 0;
  free((void*)bytes);
  ibv_free_device_list(devices);
  return ibv_close_device(context);
}
