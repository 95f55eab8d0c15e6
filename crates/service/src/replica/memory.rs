//! How much memory a worker gives to games.

use std::sync::LazyLock;

use sysinfo::System;

/// The budget where no container limit is set, as the worker may share its machine.
const WITHOUT_LIMIT: u64 = 256 << 20;

/// Two thirds of the container's limit. The rest is for requests and writes in flight.
pub fn for_games() -> usize {
    static BYTES: LazyLock<u64> = LazyLock::new(|| limit().map_or(WITHOUT_LIMIT, |it| it / 3 * 2));
    usize::try_from(*BYTES).unwrap_or(usize::MAX)
}

fn limit() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let limit = system.cgroup_limits()?.total_memory;
    (limit < system.total_memory()).then_some(limit)
}
