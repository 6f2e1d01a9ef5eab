/*
 * For the script "loading": prints the name of the first device, once it has opened it. With
 * -DBY_DLOPEN it links no verbs, and loads the library that its argument names.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <string.h>

#ifdef WITH_VENDORS
#include <infiniband/efadv.h>
#include <infiniband/mlx5dv.h>
#endif
#include <infiniband/verbs.h>

#ifdef BY_DLOPEN
static void *find(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);
	void *call = library ? dlvsym(library, name, "IBVERBS_1.1") : NULL;

	if (!call || call != dlsym(library, name))
		errx(1, "no %s in %s", name, path);

	/* rdma-core's librdmacm would lead to the replacement libibverbs too. */
	void *cm_call = dlsym(library, "rdma_create_id");
	Dl_info home;
	if (cm_call &&
	    (!dladdr(cm_call, &home) || !strstr(home.dli_fname, "/rdmabroker/librdmacm")))
		errx(1, "%s is not the replacement", path);
	return call;
}
#define VERB(name) ((__typeof__(&(name)))find(argv[argc - 1], #name))
#else
#define VERB(name) name
#endif

int main(int argc, char **argv)
{
	struct ibv_device **list = VERB(ibv_get_device_list)(NULL);
	struct ibv_context *context = list && *list ? VERB(ibv_open_device)(*list) : NULL;

	if (!context)
		err(1, "no device");
#ifdef WITH_VENDORS
	struct efadv_device_attr efa;

	if (mlx5dv_is_supported(*list) || mlx5dv_open_device(*list, NULL) ||
	    mlx5dv_query_device(context, &(struct mlx5dv_context){ 0 }) == 0 ||
	    efadv_query_device(context, &efa, sizeof(efa)) == 0)
		errx(1, "a vendor's library takes the device for its own");
#endif
	puts(context->device->name);
	VERB(ibv_free_device_list)(list);
	return VERB(ibv_close_device)(context);
}
