/* Both APIs, called from C through their tables of methods. */
#include <ndsupport.h>
#include <rdma/winverbs.h>
#include <stdio.h>

int main(void) {
  struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  IND2Adapter* adapter;
  ND2_ADAPTER_INFO info = {.InfoVersion = ND_VERSION_2};
  ULONG size = sizeof info;
  IWVProvider* provider;
  IWVConnectEndpoint* endpoint;
  WV_CONNECT_ATTRIBUTES bound;
  if (NdStartup() ||
      NdOpenAdapter(&IID_IND2Adapter, (SOCKADDR*)&own, sizeof own, (void**)&adapter) ||
      adapter->lpVtbl->Query(adapter, &info, &size) ||
      WvGetObject(&IID_IWVProvider, (void**)&provider) ||
      provider->lpVtbl->CreateConnectEndpoint(provider, &endpoint) ||
      endpoint->lpVtbl->BindAddress(endpoint, (SOCKADDR*)&own) ||
      endpoint->lpVtbl->Query(endpoint, &bound) || bound.Device.DeviceGuid != info.AdapterId) {
    return 1;
  }
  printf("threshold %u\n", info.InlineRequestThreshold);
  return adapter->lpVtbl->Release(adapter) != 0;
}
