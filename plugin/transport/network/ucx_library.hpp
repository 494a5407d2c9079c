// UCX, loaded so that it leaves the process as it was.
#pragma once

#include <ucp/api/ucp.h>

#include "base/immovable.hpp"
#include "base/shared_library.hpp"

namespace muster::transport {

struct UcxLibrary {
  /// While one lives, what UCX logs on this thread goes to NCCL's logger. UCX's other users, such
  /// as MPI, keep their log as it is.
  class LogScope : Immovable {
   public:
    LogScope();
    ~LogScope();
  };

  /// Throws where UCX is not installed.
  static const UcxLibrary& get();

  /// Throws unless `status` is success. `action` completes "cannot ...".
  void check(ucs_status_t status, const char* action) const;

  bool is_at_least(unsigned major, unsigned minor) const;

  SharedLibrary library;
  MUSTER_IMPORT(ucp_am_data_release);
  MUSTER_IMPORT(ucp_am_recv_data_nbx);
  MUSTER_IMPORT(ucp_am_send_nbx);
  MUSTER_IMPORT(ucp_cleanup);
  MUSTER_IMPORT(ucp_config_modify);
  MUSTER_IMPORT(ucp_config_read);
  MUSTER_IMPORT(ucp_config_release);
  MUSTER_IMPORT(ucp_ep_close_nbx);
  MUSTER_IMPORT(ucp_ep_create);
  MUSTER_IMPORT(ucp_get_version);
  MUSTER_IMPORT(ucp_get_version_string);
  MUSTER_IMPORT(ucp_init_version);
  MUSTER_IMPORT(ucp_mem_map);
  MUSTER_IMPORT(ucp_mem_unmap);
  MUSTER_IMPORT(ucp_request_check_status);
  MUSTER_IMPORT(ucp_request_free);
  MUSTER_IMPORT(ucp_worker_create);
  MUSTER_IMPORT(ucp_worker_destroy);
  MUSTER_IMPORT(ucp_worker_get_address);
  MUSTER_IMPORT(ucp_worker_progress);
  MUSTER_IMPORT(ucp_worker_release_address);
  MUSTER_IMPORT(ucp_worker_set_am_recv_handler);
  MUSTER_IMPORT(ucs_status_string);
};

}  // namespace muster::transport
