// Written by scripts/fit_polynomials.py. A function's second argument chooses its precision.

//: exp_series if f32
// (exp(x) - 1 - x) / x^2.
template <class V> SF_INLINE V exp_series(V x, f32) {
  return polynomial(x, 0.00138217327f, 0.00836867467f, 0.0416682549f, 0.166665211f, 0.499999940f);
}

//: exp2_series if f32
// 2 (2^x - 1) / x.
template <class V> SF_INLINE V exp2_series(V x, f32) {
  return polynomial(x, 0.00265492313f, 0.0193431433f, 0.111013994f, 0.480444819f, 1.38629401f);
}

//: coarse_exp2_series if f32
// 2 (2^x - 1) / x.
template <class V> SF_INLINE V coarse_exp2_series(V x, f32) {
  return polynomial(x, 0.0191667452f, 0.111813761f, 0.480481774f, 1.38624823f);
}

//: log_series if f32
// (log(1 + x) - x) / x^2.
template <class V> SF_INLINE V log_series(V x, f32) {
  return polynomial(x, -0.0762354210f, 0.129091859f, -0.132447645f, 0.141811520f, -0.166087538f, 0.200020015f,
                    -0.250016004f, 0.333333254f, -0.499999881f);
}

//: atanh_series if f32
// (atanh(x) - x - x^3 / 3) / x^5, at x^2.
template <class V> SF_INLINE V atanh_series(V x, f32) {
  return polynomial(x, 0.117097013f, 0.142735481f, 0.200000763f);
}

//: sin_series if f32
// (sin(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V sin_series(V x, f32) {
  return polynomial(x, -0.000195094166f, 0.00833211374f, -0.166666538f);
}

//: cos_series if f32
// (cos(x) - 1) / x^2, at x^2.
template <class V> SF_INLINE V cos_series(V x, f32) {
  return polynomial(x, 2.44318016e-05f, -0.00138873071f, 0.0416666456f, -0.500000000f);
}

//: wide_sin_series if f32
// (sin(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V wide_sin_series(V x, f32) {
  return polynomial(x, 2.60514048e-06f, -0.000198094407f, 0.00833306648f, -0.166666597f);
}

//: tan_series if f32
// (tan(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V tan_series(V x, f32) {
  return polynomial(x, 0.00444838079f, -5.58330394e-05f, 0.0109501947f, 0.0212379433f, 0.0540685877f,
                    0.133325845f, 0.333333522f);
}

//: asin_series if f32
// (asin(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V asin_series(V x, f32) {
  return polynomial(x, 0.0421570130f, 0.0241855029f, 0.0454690196f, 0.0749531016f, 0.166667521f);
}

//: atan_series if f32
// (atan(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V atan_series(V x, f32) {
  return polynomial(x, -0.00179035089f, 0.0108995019f, -0.0311486665f, 0.0579270460f, -0.0840157568f,
                    0.109515056f, -0.142641023f, 0.199985340f, -0.333332986f);
}

//: sinh_series if f32
// (sinh(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V sinh_series(V x, f32) {
  return polynomial(x, 2.70267613e-08f, 2.74687477e-06f, 0.000198430775f, 0.00833331700f, 0.166666672f);
}

//: tanh_series if f32
// (tanh(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V tanh_series(V x, f32) {
  return polynomial(x, -0.00570009183f, 0.0206341185f, -0.0537379384f, 0.133314162f, -0.333332807f);
}

//: erf_series if f32
// erf(x) / x - 1, at x^2.
template <class V> SF_INLINE V erf_series(V x, f32) {
  return polynomial(x, 7.84610820e-05f, -0.000800787820f, 0.00518807396f, -0.0268536918f, 0.112835832f,
                    -0.376126260f, 0.128379166f);
}

//: erf_tail_series if f32
// log(erfc(1 + x)), as closely as erf needs it.
template <class V> SF_INLINE V erf_tail_series(V x, f32) {
  return polynomial(x, 0.000163499499f, -0.00174479233f, 0.00978316460f, -0.0414373092f, -0.843134940f,
                    -2.63896513f, -1.84960556f);
}

//: erfc_series if f32
// log(4 erfc(x) / t) + x^2 - t, at t - 1/2, where t = 2 / (2 + x).
template <class V> SF_INLINE V erfc_series(V x, f32) {
  return polynomial(x, -0.137402341f, 0.260436803f, -0.0125583634f, -0.292689651f, 0.109623224f, 0.282111406f,
                    -0.157832503f, -0.375160605f, 0.189371392f, 0.345286429f, 0.214500278f);
}

//: coarse_erfc_series if f32
// log(erfc(x) / t) + x^2, at t = 2 / (2 + x).
template <class V> SF_INLINE V coarse_erfc_series(V x, f32) {
  return polynomial(x, -0.184075266f, 0.735803246f, -0.973408639f, 0.324101716f, -0.0259612668f, 0.389823675f,
                    0.999233007f, -1.26551712f);
}

//: exp_series if f64
// (exp(x) - 1 - x) / x^2.
template <class V> SF_INLINE V exp_series(V x, f64) {
  return polynomial(x, 2.500652413958887e-08, 2.7630480309525776e-07, 2.7557565861475157e-06,
                    2.480149239607635e-05, 0.00019841269529729256, 0.0013888888944380206,
                    0.008333333333483628, 0.04166666666652689, 0.1666666666666643, 0.5000000000000011);
}

//: log_series if f64
// (log(1 + x) - x) / x^2.
template <class V> SF_INLINE V log_series(V x, f64) {
  return polynomial(x, 0.026101361874839867, -0.05996044571425349, 0.06527673640118614, -0.05681399529935817,
                    0.05660439243792627, -0.061940067825109454, 0.06685644843781074, -0.07149942602517197,
                    0.07691461564839613, -0.08332866183561204, 0.09090925860223473, -0.10000017744587503,
                    0.11111111150355887, -0.12499999612292324, 0.14285714278684714, -0.16666666671198357,
                    0.2000000000009375, -0.24999999999976397, 0.33333333333333, -0.5000000000000003);
}

//: atanh_series if f64
// (atanh(x) - x - x^3 / 3) / x^5, at x^2.
template <class V> SF_INLINE V atanh_series(V x, f64) {
  return polynomial(x, 0.06598374260730981, 0.06628386505792597, 0.07693379616520206, 0.09090892163091413,
                    0.11111111260194122, 0.14285714285048484, 0.2000000000000113);
}

//: sin_series if f64
// (sin(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V sin_series(V x, f64) {
  return polynomial(x, 1.5894032209866904e-10, -2.5050709963149336e-08, 2.7557313379669828e-06,
                    -0.0001984126982888632, 0.008333333333321218, -0.16666666666666627);
}

//: cos_series if f64
// (cos(x) - 1) / x^2, at x^2.
template <class V> SF_INLINE V cos_series(V x, f64) {
  return polynomial(x, -1.1358401066508806e-11, 2.08756999810288e-09, -2.7557314187319926e-07,
                    2.480158728893531e-05, -0.0013888888888873292, 0.041666666666666595, -0.5);
}

//: tan_series if f64
// (tan(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V tan_series(V x, f64) {
  return polynomial(x, 9.99110340962192e-06, -2.5132156157007978e-05, 5.035818298906334e-05,
                    -2.7683445672883715e-05, 6.883106039684659e-05, 8.268188477476284e-05,
                    0.00024409116407872526, 0.000588769983368881, 0.0014560643369537377,
                    0.0035920982633472678, 0.00886323816981729, 0.021869488384297274, 0.05396825397343736,
                    0.13333333333324401, 0.33333333333333387);
}

//: asin_series if f64
// (asin(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V asin_series(V x, f64) {
  return polynomial(x, 0.03262493928217177, -0.020992975667678656, 0.02170299090064685, 0.003708312450907571,
                    0.010779726913709235, 0.011399010563925146, 0.013980807879268344, 0.01735161313585319,
                    0.02237221492060143, 0.03038194271037663, 0.044642857174551596, 0.07499999999970873,
                    0.1666666666666676);
}

//: atan_series if f64
// (atan(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V atan_series(V x, f64) {
  return polynomial(x, 1.3214803231157577e-05, -0.00015205694509515865, 0.0008308351399677285,
                    -0.002883518248539528, 0.00719373468206309, -0.013896571983869885, 0.02198052397710296,
                    -0.02990024486044752, 0.03663956552891869, -0.04219060018611893, 0.04722275118678284,
                    -0.052535040703168286, 0.058805243938299646, -0.06666403447400164, 0.076922797591231,
                    -0.09090906995507657, 0.11111111006555646, -0.14285714282556788, 0.1999999999995108,
                    -0.33333333333333065);
}

//: sinh_series if f64
// (sinh(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V sinh_series(V x, f64) {
  return polynomial(x, 8.513935246783958e-18, 2.8099935734388177e-15, 7.647174940076477e-13,
                    1.6059045484856688e-10, 2.5052108314222333e-08, 2.7557319225312757e-06,
                    0.00019841269841257248, 0.00833333333333339, 0.16666666666666666);
}

//: tanh_series if f64
// (tanh(x) - x) / x^3, at x^2.
template <class V> SF_INLINE V tanh_series(V x, f64) {
  return polynomial(x, -1.6071747937396742e-05, 7.71425627171553e-05, -0.0002285624958266543,
                    0.0005863156151937632, -0.0014549585667241196, 0.0035919891061546843,
                    -0.008863220993117066, 0.02186948757525325, -0.05396825393122386, 0.13333333333261974,
                    -0.33333333333332854);
}

//: erf_series if f64
// erf(x) / x - 1, at x^2.
template <class V> SF_INLINE V erf_series(V x, f64) {
  return polynomial(x, -7.768464050162123e-10, 1.3704615119922144e-08, -1.6204711897345624e-07,
                    1.6446901614459737e-06, -1.492469155497381e-05, 0.00012055292355138548,
                    -0.0008548325882087478, 0.00522397760494397, -0.026866170642932573, 0.11283791670942665,
                    -0.3761263890318346, 0.12837916709551256);
}

//: erf_tail_series if f64
// log(erfc(1 + x)), as closely as erf needs it.
template <class V> SF_INLINE V erf_tail_series(V x, f64) {
  return polynomial(x, -4.927911825231836e-12, 1.2070946014998533e-10, -1.332785590070747e-09,
                    8.599292925201145e-09, -3.3705894824624535e-08, 5.887419226633488e-08,
                    2.0310238619043194e-07, -2.129452848672865e-06, 9.66870715854614e-06,
                    -2.7196863619388322e-05, 2.6295113675737617e-05, 0.000237316933514064,
                    -0.0019779013580696943, 0.01003382520606137, -0.04156109802824446, -0.843107256359206,
                    -2.638967514234782, -1.8496055099332482);
}

//: erfc_series if f64
// log(4 erfc(x) / t) + x^2 - t, at t - 1/2, where t = 2 / (2 + x).
template <class V> SF_INLINE V erfc_series(V x, f64) {
  return polynomial(x, 0.12985823149375325, -0.3197473562502356, 0.10064682409041688, 0.45800276572821674,
                    -0.5338177455594936, -0.11739256275160555, 0.6529541522803047, -0.34580434549111105,
                    -0.38526076801962233, 0.5628802975095082, 0.0043057463387106655, -0.49476425200338875,
                    0.26007859997905464, 0.2924695414179799, -0.35697391680742724, -0.09598516037839579,
                    0.3449236058238974, -0.037439183089448644, -0.30026400165119693, 0.11257174746408632,
                    0.28239803384812967, -0.1579630298602331, -0.3751648818495433, 0.18937322736761172,
                    0.3452864479553137, 0.21450027706319835);
}

//: kTwoOverPiBits
// A word before the point, and as many after it as the greatest f64 needs.
SF_TABLE u64 kTwoOverPiBits[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};
