#ifndef KERNELS_REION_CONSTANTS_H_
#define KERNELS_REION_CONSTANTS_H_

// Physical constants in cgs units, with the digits that 21cmFAST uses.

namespace hearth::reion {

inline constexpr double kGravity = 6.6743e-8;
inline constexpr double kLightSpeed = 2.99792458e10;
inline constexpr double kPlanck = 6.62607015e-27;
inline constexpr double kBoltzmann = 1.380649e-16;
inline constexpr double kProtonMass = 1.67262192e-24;
inline constexpr double kSolarMass = 1.989e33;
inline constexpr double kMegaparsec = 3.08567758e24;
inline constexpr double kYear = 31556925.97;
inline constexpr double kHubbleUnit = 3.2407e-18;  // 100 km/s/Mpc.
inline constexpr double kHertzPerEv = 2.417989e14;

inline constexpr double kLymanAlphaFrequency = 2.46606727e15;
inline constexpr double kHiFrequency = 3.288465e15;  // The thresholds of ionisation.
inline constexpr double kHeiFrequency = 5.945836e15;
inline constexpr double kHeiiFrequency = 1.3153862e16;

inline constexpr double kWavelength21 = 21.106114;
inline constexpr double kEinsteinA10 = 2.85e-15;
inline constexpr double kHyperfineTemperature = 0.0682;
inline constexpr double kCmbTemperature = 2.7255;  // Today.

inline constexpr double kCriticalOverdensity = 1.686;

// The radius of a sphere of unit volume.
inline constexpr double kUnitSphereRadius = 0.620350491;

constexpr double Square(double x) { return x * x; }

}  // namespace hearth::reion

#endif  // KERNELS_REION_CONSTANTS_H_
