#pragma once

#include "cache/blob.h"
#include "cache/key.h"

namespace ingot::cache {

// Where a Store looks for what it lacks, and sends what it gains. Thread-safe. Neither method
// throws: a tier that fails is one that has nothing.
class SecondTier {
 public:
  virtual ~SecondTier() = default;

  // Passes the value to `append`, and says whether that was the whole, genuine value.
  virtual bool Fetch(const Key& key, const Append& append) = 0;
  // Returns at once.
  virtual void Offer(const Key& key, const Blob& value) = 0;
};

}  // namespace ingot::cache
