#pragma once

struct device;

#define DEVICE_DT_GET(node) 0

static inline int device_is_ready(const struct device* device) { return !device; }
