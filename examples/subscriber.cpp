// Prints one target's newest box. Usage: subscriber TARGET [STREAM [COUNT]]
// Build (Debian: libzmq3-dev libmsgpack-cxx-dev):
//   g++ -std=c++17 -DMSGPACK_NO_BOOST subscriber.cpp -lzmq -o subscriber
#include <zmq.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <msgpack.hpp>
#include <string>

struct Update {
    int64_t t_us;
    std::string target, state;
    std::array<double, 4> box;
    MSGPACK_DEFINE_MAP(t_us, target, state, box)  // other keys are ignored
};

int main(int argc, char** argv) {
    if (argc < 2) {
        std::cerr << "usage: subscriber TARGET [STREAM [COUNT]]\n";
        return 2;
    }
    const std::string topic = std::string("box/") + argv[1] + "/";
    const int conflate = 1, timeout_ms = 3000;
    void* socket = zmq_socket(zmq_ctx_new(), ZMQ_SUB);
    zmq_setsockopt(socket, ZMQ_CONFLATE, &conflate, sizeof conflate);  // keep only the newest; set it before connecting
    zmq_setsockopt(socket, ZMQ_RCVTIMEO, &timeout_ms, sizeof timeout_ms);
    zmq_setsockopt(socket, ZMQ_SUBSCRIBE, topic.data(), topic.size());
    zmq_connect(socket, argc > 2 ? argv[2] : "tcp://127.0.0.1:7347");

    zmq_msg_t message;
    zmq_msg_init(&message);
    for (long left = argc > 3 ? std::stol(argv[3]) : -1; left != 0; --left) {
        if (zmq_msg_recv(&message, socket, 0) < 0) {
            std::cerr << "no box for three seconds\n";
            return 1;
        }
        const char* data = static_cast<const char*>(zmq_msg_data(&message));
        const size_t body = strnlen(data, zmq_msg_size(&message)) + 1;  // the topic ends at the first zero byte
        const auto update = msgpack::unpack(data + body, zmq_msg_size(&message) - body)->as<Update>();
        std::cout << update.t_us << ' ' << update.target << ' ' << update.state;
        for (double value : update.box) std::cout << ' ' << value;
        std::cout << std::endl;
    }
}
