/* A stand-in for `nvidia-smi -L`, `-pm 1` and a part of `-q -x`. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define CALL(name) ((int (*)())dlsym(nvml, name))

static void *nvml;

static const char *text(const char *function, void *gpu) {
    static char answer[96];
    return CALL(function)(gpu, answer, sizeof answer) ? "N/A" : answer;
}

static const char *on(unsigned state) { return state ? "Enabled" : "Disabled"; }

static void describe(void *gpu) {
    struct { char legacy[16]; unsigned domain, bus, device, id, subsystem; char bus_id[32]; } pci;
    unsigned long long memory[3];
    unsigned minor, persistence, mode, now, next;
    void *instance;
    CALL("nvmlDeviceGetPciInfo_v3")(gpu, &pci), CALL("nvmlDeviceGetMemoryInfo")(gpu, memory);
    CALL("nvmlDeviceGetMinorNumber")(gpu, &minor), CALL("nvmlDeviceGetComputeMode")(gpu, &mode);
    CALL("nvmlDeviceGetPersistenceMode")(gpu, &persistence);
    int has_mig = !CALL("nvmlDeviceGetMigMode")(gpu, &now, &next);
    printf("<gpu id=\"%s\">\n<product_name>%s</product_name>\n", pci.bus_id, text("nvmlDeviceGetName", gpu));
    printf("<persistence_mode>%s</persistence_mode>\n", on(persistence));
    printf("<mig_mode><current_mig>%s</current_mig><pending_mig>%s</pending_mig></mig_mode>\n<mig_devices>\n",
           has_mig ? on(now) : "N/A", has_mig ? on(next) : "N/A");
    for (unsigned slot = 0; has_mig && now && slot < 7; slot++)
        if (!CALL("nvmlDeviceGetMigDeviceHandleByIndex")(gpu, slot, &instance)) printf("<mig_device><index>%u</index></mig_device>\n", slot);
    printf("%s</mig_devices>\n<uuid>%s</uuid>\n", has_mig && now ? "" : "None\n", text("nvmlDeviceGetUUID", gpu));
    printf("<minor_number>%u</minor_number>\n<vbios_version>%s</vbios_version>\n", minor, text("nvmlDeviceGetVbiosVersion", gpu));
    printf("<pci><pci_device_id>%08X</pci_device_id><pci_bus_id>%s</pci_bus_id></pci>\n", pci.id, pci.bus_id);
    printf("<fb_memory_usage><total>%llu MiB</total></fb_memory_usage>\n", memory[0] >> 20);
    printf("<compute_mode>%s</compute_mode>\n</gpu>\n", mode == 3 ? "Exclusive_Process" : mode == 2 ? "Prohibited" : "Default");
}

static int query(unsigned count) {
    char driver[80];
    int cuda;
    void *gpu;
    CALL("nvmlSystemGetDriverVersion")(driver, sizeof driver), CALL("nvmlSystemGetCudaDriverVersion")(&cuda);
    puts("<?xml version=\"1.0\" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM \"nvsmi_device_v12.dtd\">\n<nvidia_smi_log>");
    printf("<driver_version>%s</driver_version>\n<cuda_version>%d.%d</cuda_version>\n", driver, cuda / 1000, cuda % 1000 / 10);
    for (unsigned index = 0; index < count; index++)
        if (!CALL("nvmlDeviceGetHandleByIndex_v2")(index, &gpu)) describe(gpu);
    return puts("</nvidia_smi_log>") < 0;
}

int main(int argc, char **argv) {
    void *gpu;
    nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    if (!nvml) return puts("NVIDIA-SMI couldn't find libnvidia-ml.so"), 12;
    int status = CALL("nvmlInit_v2")();
    if (status) return printf("Failed to initialize NVML: %s\n", ((char *(*)(int))dlsym(nvml, "nvmlErrorString"))(status)), status;
    if (argc > 1 && !strcmp(argv[1], "-pm")) return !fopen("/run/nvidia-persistenced/on", "w");
    unsigned count;
    CALL("nvmlDeviceGetCount_v2")(&count);
    if (!count) return puts("No devices were found"), 6;
    if (argc > 2 && !strcmp(argv[1], "-q") && !strcmp(argv[2], "-x")) return query(count);
    for (unsigned index = 0; index < count; index++) {
        char name[96], uuid[96];
        if (CALL("nvmlDeviceGetHandleByIndex_v2")(index, &gpu)) continue;
        CALL("nvmlDeviceGetName")(gpu, name, sizeof name);
        CALL("nvmlDeviceGetUUID")(gpu, uuid, sizeof uuid);
        printf("GPU %u: %s (UUID: %s)\n", index, name, uuid);
    }
    return 0;
}
