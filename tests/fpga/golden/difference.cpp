#include "operations.h"
#include "dataflow.h"

static void read_v000_(
    long long v002_,
    long long v003_,
    sj::word<double, 8>* v000_,
    sj::stream<double, 8>& v000_wide_) {
    sj::burst_read(v000_, 0LL, v002_ * v003_, v000_wide_);
}

static void unpack_v000_(
    long long v002_,
    long long v003_,
    sj::stream<double, 8>& v000_wide_,
    sj::stream<double, 2>& v000_in_) {
    sj::unpack(0LL, v002_, v003_, v000_wide_, v000_in_);
}

static void window_v000_(
    long long v002_,
    long long v003_,
    sj::stream<double, 2>& v000_in_,
    sj::stream<double, 4>& v000_taps_) {
    double line_[8192];
#pragma HLS ARRAY_PARTITION variable=line_ type=cyclic factor=2
    double recent_[4] = {};
#pragma HLS ARRAY_PARTITION variable=recent_ type=complete
    double recent1_[4] = {};
#pragma HLS ARRAY_PARTITION variable=recent1_ type=complete
    for (long long trips = sj::maximum(0LL, v002_) * sj::maximum(0LL, sj::maximum(8LL, sj::maximum(((v003_ + 1) >> 1), ((v003_ >> 1) + 1)))), i_ = 0LL, i1_ = 0LL; trips > 0; --trips) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=line_ type=inter dependent=true distance=8
        double v000_in_word_[2] = {};
#pragma HLS ARRAY_PARTITION variable=v000_in_word_ type=complete
        double v000_in_word1_[2] = {};
#pragma HLS ARRAY_PARTITION variable=v000_in_word1_ type=complete
        if ((i1_ + 1) <= ((v003_ + 1) >> 1)) {
            sj::receive(v000_in_, v000_in_word_);
            sj::move<2>(&v000_in_word1_[0LL], &line_[2 * i1_]);
            sj::move<2>(&line_[2 * i1_], &v000_in_word_[0LL]);
        }
        sj::move<2>(&recent_[0LL], &recent_[2LL]);
        sj::move<2>(&recent_[2LL], &v000_in_word_[0LL]);
        sj::move<2>(&recent1_[0LL], &recent1_[2LL]);
        sj::move<2>(&recent1_[2LL], &v000_in_word1_[0LL]);
        if (sj::logical_and(sj::logical_and((1LL <= i_), ((i_ + 1) <= v002_)), sj::logical_and((1LL <= i1_), ((i1_ + 1) <= ((v003_ >> 1) + 1))))) {
            double v000_taps_word_[4] = {};
#pragma HLS ARRAY_PARTITION variable=v000_taps_word_ type=complete
            sj::move<2>(&v000_taps_word_[0LL], &recent_[1LL]);
            sj::move<2>(&v000_taps_word_[2LL], &recent1_[0LL]);
            sj::send(v000_taps_, v000_taps_word_);
        }
        if (++i1_ == sj::maximum(8LL, sj::maximum(((v003_ + 1) >> 1), ((v003_ >> 1) + 1)))) { i1_ = 0LL; ++i_; }
    }
}

static void compute_(
    long long v002_,
    long long v003_,
    sj::stream<double, 4>& v000_taps_,
    sj::stream<double, 2>& v001_out_) {
    for (long long trips = sj::maximum(0LL, (v002_ - 1)) * sj::maximum(0LL, (v003_ >> 1)), v006_ = 0LL, v007_ = 0LL; trips > 0; --trips) {
#pragma HLS PIPELINE II=1
        double v000_taps_word1_[4] = {};
#pragma HLS ARRAY_PARTITION variable=v000_taps_word1_ type=complete
        sj::receive(v000_taps_, v000_taps_word1_);
        double v001_out_word_[2] = {};
#pragma HLS ARRAY_PARTITION variable=v001_out_word_ type=complete
        for (long long lane_ = 0LL; lane_ < 2LL; lane_ += 1) {
#pragma HLS UNROLL
            if ((lane_ + 2 * v007_ + 1) <= (v003_ - 1)) {
                v001_out_word_[lane_] = v000_taps_word1_[lane_] - v000_taps_word1_[lane_ + 2];
            }
        }
        sj::send(v001_out_, v001_out_word_);
        if (++v007_ == (v003_ >> 1)) { v007_ = 0LL; ++v006_; }
    }
}

static void pack_v001_(
    long long v002_,
    long long v003_,
    sj::stream<double, 2>& v001_out_,
    sj::stream<double, 8>& v001_wide_) {
    for (long long i3_ = 0LL; i3_ < (v002_ - 1); i3_ += 1) {
#pragma HLS PIPELINE off
        sj::pack(i3_ * v003_ + v003_ + 1, 1LL, v003_ - 1, v001_out_, v001_wide_);
    }
}

static void write_v001_(
    long long v002_,
    long long v003_,
    sj::word<double, 8>* v001_,
    sj::stream<double, 8>& v001_wide_) {
    for (long long i2_ = 0LL; i2_ < (v002_ - 1); i2_ += 1) {
#pragma HLS PIPELINE off
        sj::burst_write(v001_, i2_ * v003_ + v003_ + 1, v003_ - 1, v001_wide_);
    }
}

static void region1(long long v002_, long long v003_, sj::word<double, 8>* v000_, sj::word<double, 8>* v001_) {
#pragma HLS DATAFLOW
    SJ_STREAM(v000_wide_, 32, sj::word<double, 8>);
#pragma HLS STREAM variable=v000_wide_ depth=32
    SJ_STREAM(v000_in_, 4, sj::word<double, 2>);
#pragma HLS STREAM variable=v000_in_ depth=4
    SJ_STREAM(v000_taps_, 4, sj::word<double, 4>);
#pragma HLS STREAM variable=v000_taps_ depth=4
    SJ_STREAM(v001_out_, 4, sj::word<double, 2>);
#pragma HLS STREAM variable=v001_out_ depth=4
    SJ_STREAM(v001_wide_, 32, sj::word<double, 8>);
#pragma HLS STREAM variable=v001_wide_ depth=32
    SJ_PROCESS(read_v000_, v002_, v003_, v000_, v000_wide_);
    SJ_PROCESS(unpack_v000_, v002_, v003_, v000_wide_, v000_in_);
    SJ_PROCESS(window_v000_, v002_, v003_, v000_in_, v000_taps_);
    SJ_PROCESS(compute_, v002_, v003_, v000_taps_, v001_out_);
    SJ_PROCESS(pack_v001_, v002_, v003_, v001_out_, v001_wide_);
    SJ_PROCESS(write_v001_, v002_, v003_, v001_, v001_wide_);
    SJ_JOIN();
}

extern "C" void kernel1(sj::word<double, 8>* v000_, sj::word<double, 8>* v001_, long long v002_, long long v003_) {
#pragma HLS INTERFACE m_axi port=v000_ bundle=gmem0
#pragma HLS INTERFACE m_axi port=v001_ bundle=gmem1
    region1(v002_, v003_, v000_, v001_);
}
