# Who is tracked in the cloud of this header. Sent for every cloud that is used, also before a window is full.
std_msgs/Header header
string source                         # The cloud topic
Person[] people
uint32[] lost                         # Tracks that have just ended
string fixed_frame                    # Of the people's positions and velocities. Without poses it is the cloud's.
