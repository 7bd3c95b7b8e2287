# Finds and loads a provider. It defines no verb, so any program may link it.
weft_layer(weft_api_provider SOURCES libraries.cpp provider.cpp USES weft_os)

# Defines the ibv_* and rdma_* functions, as hidden forwarders to the chosen provider. Whatever uses
# it must link neither libibverbs nor librdmacm, and have no run path that leads to weft's own.
weft_layer(weft_api_common SOURCES cm.cpp forward.cpp verbs.cpp USES weft_api_provider)
# Alone in its object file, so that tests can put a double in front of it with the linker's --wrap.
set_source_files_properties(forward.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
