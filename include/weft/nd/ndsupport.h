/* The way into NetworkDirect: the helper library, and the provider's own entry points. */
#pragma once

#include "ndspi.h"

#define ND_HELPER_API

/* Counted: each NdStartup needs its NdCleanup. Outside such a pair, NdCleanup and the calls that
 * take or give addresses return ND_DEVICE_NOT_READY. Open adapters outlive NdCleanup. */
WEFT_API HRESULT NdStartup(VOID);
WEFT_API HRESULT NdCleanup(VOID);
/* Has nothing to do: a device is closed as soon as its last object is released. */
WEFT_API VOID NdFlushProviders(VOID);

#define ND_QUERY_EXCLUDE_EMULATOR_ADDRESSES 0x00000001
#define ND_QUERY_EXCLUDE_NDv1_ADDRESSES 0x00000002
#define ND_QUERY_EXCLUDE_NDv2_ADDRESSES 0x00000004

/* The local addresses of version 2, then those of version 1, so each appears twice unless a flag
 * leaves one version out. A null or short buffer gives ND_BUFFER_OVERFLOW and the size needed; with
 * no address at all, the result is ND_SUCCESS and size 0. */
WEFT_API HRESULT NdQueryAddressList(DWORD flags, SOCKET_ADDRESS_LIST* pAddressList,
                                    SIZE_T* pcbAddressList);

/* The local address from which the host's routing reaches a remote one. ND_NETWORK_UNREACHABLE if
 * there is no route, ND_INVALID_ADDRESS if no adapter has that address. */
WEFT_API HRESULT NdResolveAddress(const struct sockaddr* pRemoteAddress, SIZE_T cbRemoteAddress,
                                  struct sockaddr* pLocalAddress, SIZE_T* pcbLocalAddress);

/* ND_SUCCESS if an adapter has this local address (the port is ignored), else ND_INVALID_ADDRESS. */
WEFT_API HRESULT NdCheckAddress(const struct sockaddr* pAddress, SIZE_T cbAddress);

/* Opens the adapter that has a local address. iid is IID_IND2Adapter, or IID_INDAdapter for v1. */
WEFT_API HRESULT NdOpenAdapter(REFIID iid, const struct sockaddr* pAddress, SIZE_T cbAddress,
                               VOID** ppIAdapter);
WEFT_API HRESULT NdOpenV1Adapter(const struct sockaddr* pAddress, SIZE_T cbAddress,
                                 INDAdapter** ppIAdapter);

/* Gives an IND2Provider, or an IClassFactory that makes IND2Provider and INDProvider objects. The
 * class is ignored, and NdStartup is not needed. */
WEFT_API HRESULT DllGetClassObject(REFCLSID rclsid, REFIID riid, LPVOID* ppv);
/* S_OK when every object has been released, else S_FALSE. */
WEFT_API HRESULT DllCanUnloadNow(VOID);
