"""Counting kernel launches, which only the software GPU can do."""


def launches(software, call):
    before = software.software.softgpuLaunches()
    call()
    return software.software.softgpuLaunches() - before
