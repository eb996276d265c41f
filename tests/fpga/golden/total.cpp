#include "operations.h"
#include "dataflow.h"

static void read_v000_(long long v001_, sj::word<double, 8>* v000_, sj::stream<double, 8>& v000_wide_) {
    sj::burst_read(v000_, 0LL, v001_, v000_wide_);
}

static void unpack_v000_(long long v001_, sj::stream<double, 8>& v000_wide_, sj::stream<double, 2>& v000_in_) {
    sj::unpack(0LL, 1LL, v001_, v000_wide_, v000_in_);
}

static void compute_(long long v001_, sj::stream<double, 2>& v000_in_, double& v002_) {
    long long turn_ = {};
    double v002_total_ = {};
    turn_ = 0LL;
    double v002_partial_[16];
#pragma HLS ARRAY_PARTITION variable=v002_partial_ type=cyclic factor=2
    for (long long slot1_ = 0LL; slot1_ < 8LL; slot1_ += 1) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=v002_partial_ type=inter dependent=true distance=8
        for (long long lane1_ = 0LL; lane1_ < 2LL; lane1_ += 1) {
#pragma HLS UNROLL
            v002_partial_[lane1_ + 2 * slot1_] = 0.0;
        }
    }
    for (long long v003_ = 0LL; v003_ < ((v001_ + 1) >> 1); v003_ += 1) {
#pragma HLS PIPELINE II=1
#pragma HLS DEPENDENCE variable=v002_partial_ type=inter dependent=true distance=8
        const long long slot_ = turn_;
        turn_ = slot_ - 8 * ((slot_ + 1) >> 3) + 1;
        double v000_in_word_[2] = {};
#pragma HLS ARRAY_PARTITION variable=v000_in_word_ type=complete
        sj::receive(v000_in_, v000_in_word_);
        for (long long lane_ = 0LL; lane_ < 2LL; lane_ += 1) {
#pragma HLS UNROLL
            if ((lane_ + 2 * v003_ + 1) <= v001_) {
                v002_partial_[lane_ + 2 * slot_] = v002_partial_[lane_ + 2 * slot_] + v000_in_word_[lane_];
            }
        }
    }
    v002_total_ = 0.0;
    for (long long slot2_ = 0LL; slot2_ < 8LL; slot2_ += 1) {
#pragma HLS PIPELINE II=1
        v002_total_ = v002_total_ + (v002_partial_[2 * slot2_] + v002_partial_[2 * slot2_ + 1]);
    }
    v002_ = v002_ + v002_total_;
}

static void region1(long long v001_, sj::word<double, 8>* v000_, double& v002_) {
#pragma HLS DATAFLOW
    SJ_STREAM(v000_wide_, 32, sj::word<double, 8>);
#pragma HLS STREAM variable=v000_wide_ depth=32
    SJ_STREAM(v000_in_, 4, sj::word<double, 2>);
#pragma HLS STREAM variable=v000_in_ depth=4
    SJ_PROCESS(read_v000_, v001_, v000_, v000_wide_);
    SJ_PROCESS(unpack_v000_, v001_, v000_wide_, v000_in_);
    SJ_PROCESS(compute_, v001_, v000_in_, v002_);
    SJ_JOIN();
}

extern "C" void kernel1(
    sj::word<double, 8>* v000_,
    sj::word<unsigned char, 16>* results_,
    long long v001_,
    double v002_given_) {
#pragma HLS INTERFACE m_axi port=v000_ bundle=gmem0
#pragma HLS INTERFACE m_axi port=results_ bundle=gmem0
    double v002_ = v002_given_;
    region1(v001_, v000_, v002_);
    sj::give(results_, 0, v002_);
}
