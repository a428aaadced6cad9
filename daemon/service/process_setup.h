#pragma once

// What ingotd does to its own process, before any thread starts.
namespace ingot {

// As process 1 of a container, it becomes a parent that only passes on signals and reaps the
// children that others leave behind. Returns in the process that is to be the daemon.
void ReapOrphansIfInit();

// Raises the soft limit on open files to the hard one: a compile keeps its large inputs and outputs
// open, and a model may have thousands. With `all`, does so for the limits that a shell's `ulimit`
// may have put on the client that started this daemon.
void RaiseSoftLimits(bool all);

}  // namespace ingot
