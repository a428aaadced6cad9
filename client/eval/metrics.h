#pragma once

#include <span>

#include "support/samples/picture.h"

// How near an output is to the expected one. docs/evaluation.md has the definitions.
namespace ingot::eval {

// Both pictures have one size, which for SSIM is at least kSsimWindow each way.
double Psnr(const Picture& a, const Picture& b);
double Ssim(const Picture& a, const Picture& b);
inline constexpr int kSsimWindow = 11;

// 1 if both are all zeros, and 0 if only one is.
double Cosine(std::span<const double> a, std::span<const double> b);
double LargestError(std::span<const double> a, std::span<const double> b);

// How many classes come before `label` by their scores. Among equal ones the lower class is first.
int64_t RankOf(std::span<const double> scores, int64_t label);

}  // namespace ingot::eval
