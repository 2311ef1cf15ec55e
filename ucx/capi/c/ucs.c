/* All of libucs: the names of statuses, kinds of memory and thread modes. */
#include <stdio.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/status.h>
#include <ucs/type/thread_mode.h>

const char *ucs_memory_type_names[] = {
    "host",    "cuda",      "cuda-managed", "rocm",  "rocm-managed", "rdma",
    "ze-host", "ze-device", "ze-managed",   "gaudi", "unknown",
};

const char *ucs_memory_type_descs[] = {
    "the host's memory",
    "an NVIDIA GPU's memory",
    "memory that CUDA manages",
    "an AMD GPU's memory",
    "memory that ROCm manages",
    "an RDMA adapter's memory",
    "the host's memory, from Level Zero",
    "an Intel GPU's memory",
    "memory that Level Zero manages",
    "a Gaudi accelerator's memory",
    "memory of an unknown kind",
};

const char *ucs_thread_mode_names[] = {"single", "serialized", "multi"};

const char *ucs_status_string(ucs_status_t status) {
    static _Thread_local char unknown[32];
    switch (status) {
    case UCS_OK: return "Success";
    case UCS_INPROGRESS: return "Still in progress";
    case UCS_ERR_NO_MESSAGE: return "There is no message";
    case UCS_ERR_NO_RESOURCE: return "It cannot be done at once";
    case UCS_ERR_IO_ERROR: return "The system refused";
    case UCS_ERR_NO_MEMORY: return "There is not enough memory";
    case UCS_ERR_INVALID_PARAM: return "An argument is not valid";
    case UCS_ERR_UNREACHABLE: return "No transport reaches the peer";
    case UCS_ERR_INVALID_ADDR: return "The address is not valid";
    case UCS_ERR_NOT_IMPLEMENTED: return "It is not implemented";
    case UCS_ERR_MESSAGE_TRUNCATED: return "The message is longer than its buffer";
    case UCS_ERR_NO_PROGRESS: return "Nothing has moved";
    case UCS_ERR_BUFFER_TOO_SMALL: return "The buffer is too short";
    case UCS_ERR_NO_ELEM: return "It was not found";
    case UCS_ERR_SOME_CONNECTS_FAILED: return "Some connections were not made";
    case UCS_ERR_NO_DEVICE: return "The device was not found";
    case UCS_ERR_BUSY: return "It is busy or in use";
    case UCS_ERR_CANCELED: return "It was cancelled";
    case UCS_ERR_SHMEM_SEGMENT: return "Shared memory has failed";
    case UCS_ERR_ALREADY_EXISTS: return "It exists already";
    case UCS_ERR_OUT_OF_RANGE: return "A value is out of range";
    case UCS_ERR_TIMED_OUT: return "It took too long";
    case UCS_ERR_EXCEEDS_LIMIT: return "A limit was exceeded";
    case UCS_ERR_UNSUPPORTED: return "It is not supported";
    case UCS_ERR_REJECTED: return "The peer has rejected it";
    case UCS_ERR_NOT_CONNECTED: return "There is no connection";
    case UCS_ERR_CONNECTION_RESET: return "The peer has closed the connection, or is gone";
    case UCS_ERR_ENDPOINT_TIMEOUT: return "The peer does not answer";
    default: snprintf(unknown, sizeof unknown, "Unknown status %d", status); return unknown;
    }
}
