# What one person is doing, judged on the window that ends with the cloud of this header.
std_msgs/Header header
string source                         # The cloud topic
builtin_interfaces/Time window_start
uint32 track                          # Unique within a source, and never used again
geometry_msgs/Point center            # Of the person's box, along the axes of header.frame_id, in metres
geometry_msgs/Vector3 size
string label                          # A class, "idle" or "unknown"
float32 score
float32[] scores                      # In the order of LabelInfo.classes; they sum to 1
