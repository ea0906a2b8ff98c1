# One performed action, sent once. The header is that of the cloud that settled it.
std_msgs/Header header
string source                         # The cloud topic
builtin_interfaces/Time start
builtin_interfaces/Time end           # For an action that goes on: the end of the part that was judged
uint32 track
geometry_msgs/Point center            # Of the person's box, along the axes of header.frame_id, in metres
geometry_msgs/Vector3 size
string label                          # A class
float32 score
geometry_msgs/Point ray_origin        # For "point": the wrist, and a unit vector along the arm. Otherwise both are zero.
geometry_msgs/Vector3 ray_direction
